"""What torch.compile needs to trace the compiled functions."""
