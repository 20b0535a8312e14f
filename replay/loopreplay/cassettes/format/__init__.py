"""The cassette file, as docs/cassette-format.md specifies it. What version 1 means is frozen."""

VERSION = 1
