"""The controller, which steps the scheduler, commits and then acts; and the thread that it runs on."""
