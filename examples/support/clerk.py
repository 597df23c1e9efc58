"""NOT A MODEL. It stands in for one in the chat: it knows a few kinds of sentence, and none of the policy."""

import json
import re

TOUR = [
    "I am ana@example.com, postcode 1011.",
    "Please return order 7.",
    "Cancel order 11.",
    "Return order 9.",
    "Cancel order 10 too.",
    "Meanwhile, where is order 8?",
]
HELP = (
    "I am only a script. Give me an email address and a postcode. Then I understand “where is order 8”, "
    "“cancel order 8”, “return order 7” and “exchange order 7 for teapot-green”."
)


def reply(prompt):
    last = prompt.messages[-1]
    asked = next(message.text for message in reversed(prompt.messages) if message.role == "user").lower()
    if last.answers:
        return after(last.answers.tool, last.text, asked)
    if outcome := re.match(r"\[outcome \w+\] Your call (\w+)", last.text):
        # Other messages may have come in between, so it says what this one is about.
        return say(f"About your request that waited for a supervisor: {after(outcome[1], last.text, '')['text']}")
    return answer(asked)


def say(text, tool=None, **args):
    return {"text": text, "pace": 0.03, "calls": [{"tool": tool, "args": args}] if tool else []}


def answer(asked):
    if found := re.search(r"([\w.+-]+@[\w.-]*\w)\D*(\d+)", asked):
        return say("", "authenticate", email=found[1], postcode=found[2])
    if found := re.search(r"order\D{0,3}(\d{1,9})", asked):
        return say("", "get_order", order=int(found[1]))
    return say(HELP)


def after(tool, text, asked):
    last_line = text.rpartition("\n")[2]
    if last_line.startswith("Error:"):
        return say(apology(last_line.removeprefix("Error:").removeprefix(" this call was not run.").strip()))
    if tool == "exchange":
        return say("That is done. The new one is on its way.")
    result = json.loads(last_line)
    if tool == "authenticate":
        return say(f"Thank you. Your orders are {', '.join(map(str, result['orders']))}. What can I do for you?")
    if tool == "get_order":
        return about(result, asked)
    return say(f"That is done. You will get {result['refunded']:.2f} back.")


def apology(problem):
    if problem.startswith("Authenticate"):
        return "First I need your email address and your postcode."
    if problem.startswith("Rejected by"):
        return f"Then nothing is changed. {problem.partition(': ')[2]}".strip()
    reason = problem.rpartition(". ")[2].rstrip(".")
    return f"I am sorry, I cannot do that: {reason[0].lower()}{reason[1:]}."


def about(order, asked):
    number, thing = order["order"], order["product"]
    if "cancel" in asked:
        return say(f"I will try to cancel the {thing}.", "cancel", order=number)
    if "return" in asked or "refund" in asked:
        text = f"For the {thing} you would get {order['total']:.2f} back."
        return say(text, "send_back", order=number, refund_to=order["paid_with"])
    if item := re.search(r"for (\w+-\w+)", asked):
        return say(f"I will try to exchange the {thing}.", "exchange", order=number, item=item[1])
    return say(f"Order {number}, the {thing}, is {order['status']}.")
