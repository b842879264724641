"""Cline, and Roo Code, which is a fork of it."""

from injectors.clients.profile import WHOLE_LIST, Client

CLIENT = Client(
    name="Cline",
    notes=(r"\[ERROR\] You did not use a tool", r"\[\w+(?: for [^\n]{0,200})?\] Result:"),
    result_headings=(r"\[\w+(?: for .{0,300})?\] Result:",),
    failure_openings=("the user denied this operation",),
    framing_lines=("The tool execution failed with the following error:$",),
    plan_tools={"update_todo_list": WHOLE_LIST},
)
