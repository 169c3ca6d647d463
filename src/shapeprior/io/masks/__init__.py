"""What the numbers, colours and names in people's mask files mean."""
