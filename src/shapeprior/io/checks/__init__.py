"""What is wrong or suspicious in a training set."""
