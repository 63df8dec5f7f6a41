"""One module per Python agent framework. Import the one that you need: none is imported here."""
