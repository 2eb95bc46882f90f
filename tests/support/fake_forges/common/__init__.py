"""What the fakes of all forges share."""
