"""What a streamer needs of Headend: a `Watch` on its config, and a `Reporter` that keeps it online."""

from headend.client.config import Config, Update
from headend.client.reporter import Reporter
from headend.client.watch import Watch
from headend.rpc.channel import Target

__all__ = ["Config", "Reporter", "Target", "Update", "Watch"]
