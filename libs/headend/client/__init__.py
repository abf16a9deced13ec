"""What a streamer needs of Headend: a `Watch` on its config, and a `Reporter` that keeps it online."""

from headend.client.config import Config, Update
from headend.client.joining import join, new_streamer_token
from headend.client.reporter import Reporter
from headend.client.watch import Watch
from headend.rpc.channel import Target
from headend.rpc.tls import Tls

__all__ = ["Config", "Reporter", "Target", "Tls", "Update", "Watch", "join", "new_streamer_token"]
