
function legend(names) {
  const keys = names.map((name, n) => make("span", {}, make("i", { style: `background:${colour(n, name)}` }), name));
  return make("div", { className: "legend" }, ...keys);
}

function lane(track, segments, duration, classes) {
  const blocks = segments.map(([start, end, index, confidence]) => {
    const name = classes[index];
    const title = `${name}, ${clock(start)} to ${clock(end)}, ${Math.round(confidence * 100)}% sure`;
    const place = `left:${(100 * start) / duration}%;width:${(100 * (end - start)) / duration}%`;
    return make("i", { title, style: `${place};background:${colour(index, name)}` }, (end - start) / duration > 0.04 ? name : "");
  });
  return make("div", { className: "lane" }, make("span", { className: "soft" }, `person ${track}`), make("div", {}, ...blocks));
}

const KINDS = {
  review,
  figures: ({ values, notes }) => [
    make("div", { className: "figures" }, ...values.map(([name, value]) => make("div", {}, make("b", {}, value), name))),
    ...notes.map((note) => make("p", { className: "soft" }, note)),
  ],
  picture: ({ png, title }) => [make("img", { src: `data:image/png;base64,${png}`, alt: title })],
  table: ({ header, rows }) => {
    const line = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell.toLocaleString("en"))));
    return [make("table", {}, line("th", header), ...rows.map((row) => line("td", row)))];
  },
  bars: ({ rows, series, classes }) => {
    const most = Math.max(1e-9, ...rows.map(([, values]) => values.reduce((a, b) => a + b)));
    const cells = rows.flatMap(([name, values, text]) => {
      const fill = (n) => (classes ? colour(classes.indexOf(name), name) : colour(n));
      const pieces = values.map((value, n) => make("i", { style: `width:${(100 * value) / most}%;background:${fill(n)}` }));
      return [make("span", {}, name), make("div", { className: "bar" }, ...pieces), make("span", { className: "soft" }, text)];
    });
    return [legend(series), make("div", { className: "bars" }, ...cells)];
  },
  gallery: ({ clips }) => {
    const figures = clips.map((clip) =>
      make("figure", {}, player(clip, 255), make("b", {}, clip.caption), make("p", { className: "soft" }, clip.detail)),
    );
    return [make("div", { className: "gallery" }, ...figures)];
  },
  timelines: ({ videos, classes }) => {
    const shown = videos.map(({ uri, duration, lanes }) =>
      make(
        "div",
        { style: "content-visibility:auto;contain-intrinsic-height:auto 80px" },
        make("p", { title: uri }, uri.split("/").slice(-2).join("/"), make("span", { className: "soft" }, ` ${clock(duration)}`)),
        ...Object.entries(lanes).map(([track, segments]) => lane(track, segments, duration, classes)),
      ),
    );
    return [legend(classes), make("div", { className: "timelines" }, ...shown)];
  },
};

const page = document.querySelector("main");
page.append(make("h1", {}, DATA.title), make("p", { className: "soft" }, DATA.path));
for (const section of DATA.sections) {
  if (section.title) page.append(make("h2", {}, section.title));
  if (section.note) page.append(make("p", { className: "soft" }, section.note));
  page.append(...KINDS[section.kind](section));
}
