
// A leading apostrophe stops a spreadsheet from running a name as a formula; `build` removes it.
function csvCell(value) {
  const text = String(value).replace(/^[=+\-@\t\r]/, "'$&");
  return `"${text.replaceAll('"', '""')}"`;
}

function review({ items, classes }) {
  if (!items.length) return [];
  const answers = items.map((item) => ({ label: item.label, track: String(item.track_id), done: false }));
  const canvas = player(items[0], 640);
  const panel = make("div");
  let at = 0;
  let unsaved = false;

  const cycle = (list, value, step) => list.at((list.indexOf(value) + step) % list.length);
  const move = (step) => (at = Math.max(0, Math.min(items.length - 1, at + step)));
  const answer = (change) => {
    Object.assign(answers[at], change);
    answers[at].done = change.done !== false && classes.includes(answers[at].label);
    unsaved = true;
  };
  const save = () => {
    const rows = items.flatMap((item, n) => {
      const { label, track, done } = answers[n];
      return done ? [[item.uri, label, item.start_s, item.end_s, track, "no"].map(csvCell).join(",")] : [];
    });
    const text = ["\ufeffvideo,label,start_s,end_s,track_id,complete", ...rows, ""].join("\r\n");
    make("a", { href: URL.createObjectURL(new Blob([text], { type: "text/csv" })), download: "corrections.csv" }).click();
    unsaved = false;
  };
  const actions = {
    Enter: () => {
      answer({});
      if (answers[at].done) move(1);
    },
    ArrowRight: () => move(1),
    ArrowLeft: () => move(-1),
    c: () => answer({ label: cycle(classes, answers[at].label, 1) }),
    p: () => answer({ track: cycle(Object.keys(items[at].people), answers[at].track, 1) }),
    u: () => answer({ label: items[at].label, track: String(items[at].track_id), done: false }),
    s: save,
  };
  classes.slice(0, 9).forEach((label, n) => (actions[n + 1] = () => answer({ label })));

  function button(text, action, pressed = false) {
    const onclick = () => {
      action();
      show();
    };
    return make("button", { onclick, ariaPressed: String(pressed) }, text);
  }

  function show() {
    const item = items[at];
    const { label, track, done } = answers[at];
    Object.assign(canvas, { clip: item, chosen: track });
    paint(canvas, 0);
    const reviewed = answers.filter((each) => each.done).length;
    const sure = item.label === "unknown" ? "" : `, ${Math.round(item.confidence * 100)}% sure`;
    const said = `${at + 1} of ${items.length}: ${item.label}${sure}`;
    const choices = classes.map((name, n) =>
      button(n < 9 ? `${n + 1}  ${name}` : name, () => answer({ label: name }), name === label),
    );
    panel.replaceChildren(
      make("b", {}, said),
      make("p", { className: "soft" }, `${item.uri}, ${clock(item.start_s)} to ${clock(item.end_s)}`),
      make("p", {}, done ? `Reviewed: person ${track} does ${label}.` : `Person ${track}, not reviewed yet.`),
      make("div", { className: "choices" }, ...choices),
      make(
        "div",
        { className: "choices" },
        button("Confirm (Enter)", actions.Enter),
        button("←", actions.ArrowLeft),
        button("→", actions.ArrowRight),
        button("Next class (C)", actions.c),
        button("Next person (P)", actions.p),
        button("Undo (U)", actions.u),
        button(`Save ${reviewed} as CSV (S)`, save),
      ),
      make("p", { className: "soft" }, "Give the saved file to `harbatch build` as a further --labels."),
    );
  }

  document.addEventListener("keydown", (event) => {
    const action = actions[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    const isOnButton = event.key === "Enter" && event.target instanceof HTMLButtonElement;
    if (!action || isOnButton || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
    show();
    canvas.scrollIntoView({ block: "nearest" });
  });
  window.addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
  show();
  return [make("div", { className: "review" }, canvas, panel)];
}
