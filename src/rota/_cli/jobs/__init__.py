"""The commands that submit jobs, look at them and give orders about them."""
