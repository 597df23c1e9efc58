"""`show --prompts`: what each model call was sent, with each part printed once."""

from checkrein.audit.prompts import SentPrompt, changes
from checkrein.cli.screen import Screen
from checkrein.core.values import dumps


def show_prompts(screen: Screen, run: str, sent: list[SentPrompt]) -> None:
    if screen.as_json:
        for prompt in sent:
            screen.json(prompt)
        return
    if not sent:
        screen.line("No model was called.")
    for change in changes(sent):
        prompt, same = change["prompt"], change["same_messages"]
        where = "" if prompt["run"] == run else f" of run {prompt['run']}"
        allowed = f"up to {prompt['max_output_tokens']:,} tokens"
        screen.line(f"Call {prompt['call']}{where}: {prompt['speaker']} asks {prompt['model']}, for {allowed}", "bold")
        shared = ["the instructions"] * change["same_instructions"]
        shared += ["the tools"] * (change["same_tools"] and bool(prompt["tools"]))
        shared += ["the first message" if same == 1 else f"the first {same} messages"] * bool(same)
        if shared:
            screen.line(f"  As in call {change['after']}: {', '.join(shared)}", "dim")
        if not change["same_instructions"]:
            _block(screen, "instructions", prompt["instructions"])
        for tool in () if change["same_tools"] else prompt["tools"]:
            _block(screen, f"tool {tool['name']}", f"{tool['description']}\n{dumps(tool['schema'])}".strip())
        for message in prompt["messages"][same:]:
            lines = [message["text"]] * bool(message["text"])
            lines += (f"{call['id']}: {call['tool']} {call['args']}" for call in message["calls"])
            lines += (f"[with {name}]" for name in message["attachments"])
            label = f"result of {message['answers']}" if message["answers"] else message["role"]
            _block(screen, label, "\n".join(lines))
        screen.line()


def _block(screen: Screen, label: str, text: str) -> None:
    """Indented, so that no text can pass for a label."""
    screen.line(f"  {label}", "dim")
    for line in text.split("\n"):
        screen.line(f"    {line.expandtabs(4)}")
