"""Pages with widgets from npm, used as their makers' manuals show. Each page sends what was entered to /saved."""

import json
import mimetypes
import sys
from pathlib import Path

from support.browsing import Site

MODULES = Path(sys.prefix, "lib", "node_modules")

JQUERY_UI = """<title>Booking</title><link rel=stylesheet href=/npm/jquery-ui/dist/themes/base/jquery-ui.css>
<script src=/npm/jquery/dist/jquery.min.js></script><script src=/npm/jquery-ui/dist/jquery-ui.min.js></script>
<p><label>Day <input id=day readonly></label>
<p>Guests: <span id=guests>0</span></p><div id=slider style="width: 400px"></div>
<ul id=courses><li class=ui-state-default>Soup<li class=ui-state-default>Fish<li class=ui-state-default>Cake</ul>
<button id=book>Book</button><p id=out></p><script>
  $("#day").datepicker({defaultDate: new Date(2031, 0, 1), dateFormat: "yy-mm-dd"});
  $("#slider").slider({max: 20, slide: (_, {value}) => $("#guests").text(value)});
  $("#courses").sortable();
  $("#book").on("click", () => $.post("/saved", {
    day: day.value, guests: $("#slider").slider("value"), courses: $("#courses li").get().map(li => li.innerText).join()
  }, text => $("#out").text(text)));
</script>"""

MATERIAL_UI = """<title>Plan</title><div id=root></div><script src=/npm/react/umd/react.production.min.js></script>
<script src=/npm/react-dom/umd/react-dom.production.min.js></script>
<script src=/npm/@mui/material/umd/material-ui.production.min.js></script><script>
  const h = React.createElement, M = MaterialUI;
  function App() {
    const [plan, setPlan] = React.useState("Free"), [seats, setSeats] = React.useState(1);
    const [open, setOpen] = React.useState(false), [reason, setReason] = React.useState("");
    const [said, say] = React.useState("");
    const send = () => fetch("/saved", {method: "PUT", body: JSON.stringify({plan, seats, reason})})
      .then(reply => reply.text()).then(text => { say(text); setOpen(false) });
    return h("main", null,
      h(M.FormControl, null, h(M.InputLabel, {id: "plan"}, "Plan"),
        h(M.Select, {labelId: "plan", label: "Plan", value: plan, onChange: event => setPlan(event.target.value)},
          ["Free", "Team", "Company"].map(name => h(M.MenuItem, {key: name, value: name}, name)))),
      h(M.Slider, {"aria-label": "Seats", value: seats, max: 50, sx: {width: 300}, onChange: (_, n) => setSeats(n)}),
      h(M.Button, {disabled: true}, "Pay"), h(M.Button, {onClick: () => setOpen(true)}, "Change"), h("p", null, said),
      h(M.Dialog, {open, onClose: () => setOpen(false)}, h(M.DialogTitle, null, "Change the plan?"),
        h(M.DialogContent, null, h(M.TextField, {label: "Reason", onChange: event => setReason(event.target.value)})),
        h(M.DialogActions, null, h(M.Button, {onClick: send}, "Confirm"))));
  }
  ReactDOM.createRoot(root).render(h(App));
</script>"""

_SAVE = """<form method=post action=/saved onsubmit="code.value = text()"><input type=hidden name=code>
<button>Save</button></form><div id=box style="height: 200px"></div>"""

MONACO = f"""<title>Monaco</title>{_SAVE}<script src=/npm/monaco-editor/min/vs/loader.js></script><script>
  require.config({{paths: {{vs: "/npm/monaco-editor/min/vs"}}}});
  require(["vs/editor/editor.main"], () => {{
    const editor = monaco.editor.create(box, {{value: "old = 1\\n", language: "python"}});
    window.text = () => editor.getValue();
  }});
</script>"""

CODEMIRROR = f"""<title>CodeMirror</title>{_SAVE}<script type=module>
  import {{EditorView, basicSetup}} from "codemirror";
  const view = new EditorView({{doc: "old = 1\\n", extensions: [basicSetup], parent: box}});
  window.text = () => view.state.doc.toString();
</script>"""


class _Pages(dict):
    """Under /npm/ are the installed packages."""

    def get(self, path, default=None):
        file = MODULES / path.removeprefix("/npm/")
        if path.startswith("/npm/") and file.is_file():
            return 200, {"Content-Type": f"{mimetypes.guess_type(file)[0]}; charset=utf-8"}, file.read_bytes()
        return super().get(path, default)


def widget_site():
    assert (MODULES / "codemirror").is_dir(), "The widgets are not installed; run scripts/install-programs"
    pages = {"/jquery-ui": JQUERY_UI, "/material-ui": MATERIAL_UI, "/monaco": MONACO, "/saved": (200, {}, "Saved.")}
    site = Site()
    site.pages = _Pages(pages | {"/codemirror": _import_map(MODULES / "codemirror") + CODEMIRROR})
    return site


def _import_map(package):
    imports = {}
    for folder in (package, *package.glob("node_modules/[!@.]*"), *package.glob("node_modules/@*/*")):
        about = json.loads((folder / "package.json").read_text())
        imports[about["name"]] = f"/npm/{(folder / about.get('module', about['main'])).relative_to(MODULES)}"
    return f"<script type=importmap>{json.dumps({'imports': imports})}</script>"
