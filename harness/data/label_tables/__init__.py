"""Tables that give images their labels."""
