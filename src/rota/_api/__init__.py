"""What passes between the client and the server. Both sides share these plain dataclasses."""

PREFIX = "/api/v1"
LOG_COMPLETE_HEADER = "Rota-Log-Complete"
LONGEST_WAIT = 60.0  # seconds that one request may wait for news
LARGEST_PAGE = 1000
LARGEST_ID = 2**53 - 1  # JSON readers keep whole numbers exact up to here
