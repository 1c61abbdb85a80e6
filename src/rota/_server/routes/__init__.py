"""The HTTP API, a module for each subject. Routes parse, call and answer; they decide nothing."""
