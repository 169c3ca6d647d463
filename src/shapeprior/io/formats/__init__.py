"""One module for each format of scan file. `registry` lists them."""
