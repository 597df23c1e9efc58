"""NOT A MODEL. It plays script.jsonl, and finds a task's lines by its title, so that a person may edit the plan."""

import json
from pathlib import Path

LINES = [json.loads(line) for line in Path(__file__).with_suffix(".jsonl").read_text("utf-8").splitlines()]
[PLAN] = [json.loads(line["text"]) for line in LINES if line["for"] == "architect" and "text" in line]


def play(prompt):
    speakers = [prompt.speaker]
    for number, task in enumerate(PLAN["tasks"], 1):
        if any(f"Your task: {task['title']}\n" in message.text for message in prompt.messages):
            speakers.append(f"{prompt.speaker}/{number}")
    if lines := [line for line in LINES if line["for"] in speakers]:
        return lines[min(prompt.turn, len(lines) - 1)]
    return "I am only a script, and do not know this task, so I have changed nothing."
