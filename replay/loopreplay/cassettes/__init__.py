"""Recording a conversation with a model, and replaying it strictly.

`deck` decides for each request of a model (`recorder`), a tool (`tools`) or another service
(`other_http`) whether it is played from the `playlist` or goes on the `tape`. `format` is the file.
"""

from loopreplay.cassettes.deck import used_paths
from loopreplay.cassettes.in_process import cassette
from loopreplay.cassettes.misses import CassetteMiss
from loopreplay.cassettes.transcripts import read_transcript

__all__ = ["CassetteMiss", "cassette", "read_transcript", "used_paths"]
