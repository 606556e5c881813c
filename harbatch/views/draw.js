"use strict";
const DATA = JSON.parse(document.getElementById("data").textContent);
const JOINTS = 17;
const GREY = "#8b93a1";

// Children are appended as nodes or as text, so no name is ever read as markup.
function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function colour(index, name) {
  return name === "unknown" ? GREY : `hsl(${(215 + index * 137.5) % 360} 58% 42%)`;
}

function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

// Each canvas in view plays its `clip` in a loop, with its `chosen` person in colour.
const playing = new Set();
const watcher = new IntersectionObserver((entries) => {
  for (const entry of entries) playing[entry.isIntersecting ? "add" : "delete"](entry.target);
});

function player(clip, size) {
  const canvas = make("canvas", { width: size, height: size, clip, chosen: "0" });
  watcher.observe(canvas);
  paint(canvas, 0);
  return canvas;
}

function paint(canvas, milliseconds) {
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(canvas.width / 255, canvas.width / 255);
  Object.assign(pen, { lineWidth: 3, lineCap: "round", font: "11px system-ui" });
  const people = Object.entries(canvas.clip.people);
  for (const [track, hex] of people) {
    const frame = Math.floor((milliseconds / 1000) * canvas.clip.fps) % (hex.length / (4 * JOINTS));
    const byte = (n) => parseInt(hex.substr(2 * (frame * 2 * JOINTS + n), 2), 16);
    const joints = Array.from({ length: JOINTS }, (_, n) => [byte(2 * n), byte(2 * n + 1)]);
    pen.strokeStyle = pen.fillStyle = track === canvas.chosen ? "#3b7de0" : GREY;
    pen.beginPath();
    for (const [a, b] of DATA.limbs.map((limb) => limb.map((n) => joints[n]))) {
      if (a[0] && b[0]) {
        pen.moveTo(...a);
        pen.lineTo(...b);
      }
    }
    pen.stroke();
    const top = joints.find(([x]) => x);
    if (people.length > 1 && top) pen.fillText(track, top[0] + 9, Math.max(10, top[1] - 5));
  }
}

requestAnimationFrame(function tick(milliseconds) {
  for (const canvas of playing) paint(canvas, Math.max(0, milliseconds));
  requestAnimationFrame(tick);
});
