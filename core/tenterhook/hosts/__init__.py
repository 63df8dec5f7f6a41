"""What a coding client or an agent framework builds on."""
