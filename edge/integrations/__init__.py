"""Other programs that the rig talks to."""

from edge.integrations.base import Host, Integration, StartsCheckups
from edge.integrations.home_assistant import HomeAssistant
from edge.integrations.moonraker import Moonraker
from edge.integrations.moonraker_link import Link
from edge.integrations.phone import Phone, sender_name
from edge.shared.config import Config
from edge.shared.prints import PRINTS_FILE, Prints
from edge.storage.state_file import StateFile

__all__ = ["Host", "Integration", "StartsCheckups", "integrations_for"]


def integrations_for(config: Config, host: Host) -> list[Integration]:
    integrations: list[Integration] = []
    if config.moonraker is not None and config.moonraker.enabled:
        link = Link(config.moonraker, host.post)
        prints = StateFile(config.state_path / PRINTS_FILE, Prints)
        integrations.append(Moonraker(config.moonraker, link, prints, host))
    if config.notify.urls:
        notice_log = config.state_path / "notifications.json"
        integrations.append(Phone(sender_name(config.rig), config.notify.urls, notice_log))
    if config.home_assistant.enabled:
        integrations.append(HomeAssistant(config, host.publish))
    return integrations
