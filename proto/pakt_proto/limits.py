"""Bounds that more than one party relies on."""

CLOCK_TOLERANCE_MS = 5_000
# A host may run its clock fast at one decision and slow at another.
WINDOW_GRACE_MS = 2 * CLOCK_TOLERANCE_MS
# How far two replies of the venue may lag each other.
VENUE_LAG_MS = 2_000
# The host picks among signed evidence, so these hold under any heartbeat.
MAX_MARK_AGE_MS = 10_000
MAX_POSITIONS_AGE_MS = 60_000
MAX_NONCE_LEAD_MS = 10_000
ACTIVATION_LIFETIME_MS = 3_600_000
MAX_CERTIFICATE_LIFE_MS = 32 * 86_400_000
MAX_DEADLINE_MS = 300_000
NEVER = 2**64 - 1

MAX_BATCH = 256
MAX_LOOKUPS = 1024
MAX_NESTING = 200
MAX_LABEL_BYTES = 64
MAX_INTENT_BYTES = 32 * 1024
MAX_PAKT_BYTES = 128 * 1024
# Of an activation's text. A Pakt has one for each of at most 256 constraints, and a few more.
MAX_TEXT_LINES = 300
MAX_REQUEST_BYTES = 1024 * 1024
MAX_FRAME_BYTES = 32 * 1024 * 1024

# For each request, as in Gateway's own wallet SDK. An order takes two: a quote, and its creation.
GATEWAY_TIMEOUT_SECS = 30
