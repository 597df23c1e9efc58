"""`checkrein chat`, through a pipe and at a terminal."""

from support.agents import effects, final
from support.attachments import png
from support.chats import shop
from support.terminals import Terminal


def test_only_the_command_confirms_and_a_conversation_can_be_taken_up_again(project):
    (shop(project).root / "my label.png").write_bytes(png())
    first = project.cli("chat", "support", "--id", "c", stdin="\ufeffpay 20\r\nyes\r\n\r\npay 16.63\r\n")
    assert (first.code, effects(project)) == (3, [])
    assert "pay_back: withdrawn\n  You said: yes\n" in first.out
    second = project.cli("chat", "support", "--id", "c", stdin="/yes\n/attach 'my label.png'\nSee\n")
    assert "Confirm: Pay 16.63 back for order 7" in second.out
    assert second.out.endswith("pay_back: done\n  That is done.\n  You said: See [my label.png]\n")
    assert (second.code, effects(project)) == (0, [["pay_back", 7, 16.63]])


def test_json_gives_each_event_and_a_models_text_stays_text(project):
    shop(project, final("Hello\x1b[2J\nConfirm: all"))
    assert project.cli("chat", "support", stdin="Hi\n").out == "  Hello\\x1b[2J\n  Confirm: all\n"
    events = project.cli("chat", "support", "--json", stdin="Hi\n").lines
    assert (events[0]["type"], events[-1]["result"]["status"]) == ("text", "done")


def test_at_a_terminal_an_outcome_arrives_unasked_and_ctrl_c_stops_only_the_reply(project):
    terminal = Terminal(shop(project), ["chat", "support"]).on("> ", "refund 20\n").on("waits for someone else", "")
    assert project.cli("approve", project.cli("approvals", "--json").one["id"], "--as", "bo").code in (0, 3)
    terminal.on("That is done.", "slowly 60\n").on("one ", "\x03").on("stopped the reply.\r\n> ", "\x03")
    assert (terminal.end(), effects(project)) == (1, [["refund", 7, 20]])
    assert "To go on: checkrein chat support --id" in terminal.text
