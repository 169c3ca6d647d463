site_name: shapeprior
site_description: Learn a shape model from a few outlined CT or MR scans, then segment and measure the rest.
use_directory_urls: false  # so that site/index.html also opens from disk
exclude_docs: "*.py"
hooks: [docs/reference.py]

theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from the web.
extra_css: [manual.css]

markdown_extensions:
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters: ["!^_"]
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

validation:
  omitted_files: warn
  anchors: warn

nav:
  - index.md
  - Tutorials:
      - tutorials/segmenting.md
      - tutorials/grade-middles.md
      - tutorials/compare-shapes.md
  - Guides:
      - outlining.md
      - segmenting.md
      - batches.md
      - classical.md
      - grading.md
      - shapes.md
  - Reference:
      - commands.md
      - python.md
      - files.md
      - methods.md
      - benchmarks.md
