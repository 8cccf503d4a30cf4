"""DISK and DeFeat-Net, in the published size and in ours, and the files that hold their weights."""
