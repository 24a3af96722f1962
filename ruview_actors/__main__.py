"""The entry point. Beside a running `serve`, `stdio` never loads the rest of the program."""

import os
import sys

_RELAYED_OPTIONS = ("--agent", "--tools", "--log-level", "--log-format")


def main() -> None:
    client = None
    if sys.argv[1:2] == ["stdio"] and (options := _plain_options(sys.argv[2:])) is not None:
        from ruview_actors.directories import home_directories
        from ruview_actors.relay.client_state import ClientState
        from ruview_actors.relay.local_port import connect_to_serve

        client, (_, data_dir) = ClientState(), home_directories(os.environ)
        agent, tools = options.get("--agent", "local"), options.get("--tools", "")
        if connection := connect_to_serve(data_dir, agent, tools):
            from ruview_actors.relay.pump import relay

            if relay(connection, client, 0, 1):
                return
    from ruview_actors.cli.main import main as command_line

    command_line(client)


def _plain_options(words: list[str]) -> dict[str, str] | None:
    """None for anything but pairs of name and value, which the full parser must then read."""
    options = dict(zip(words[::2], words[1::2], strict=False))
    is_plain = len(options) * 2 == len(words) and all(name in _RELAYED_OPTIONS for name in options)
    return options if is_plain else None


if __name__ == "__main__":
    main()
