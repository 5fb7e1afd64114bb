"""The encoder that is explained: its tokens, trunk, tail and fine-tuning."""
