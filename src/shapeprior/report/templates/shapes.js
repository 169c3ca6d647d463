// Draws the mean under one change. Coordinates are x, y, z triples within 10,000 of the origin.
const RAMP = [[59, 96, 190], [35, 160, 160], [110, 200, 90], [250, 215, 40]];

function shade(share, light = 1) {
  const place = Math.min(share, 0.999) * (RAMP.length - 1), [low, high] = RAMP.slice(Math.floor(place));
  return `rgb(${low.map((value, i) => light * (value + (place % 1) * (high[i] - value)))})`;
}

function showShapes(figure) {
  const shapes = JSON.parse(figure.querySelector("script").textContent);
  const [canvas, menu, slider, output] = figure.querySelectorAll("canvas, select, input, output");
  const pen = canvas.getContext("2d"), still = { moves: shapes.points.map(() => 0), angle: 0, marked: [] };
  const reach = [0, 1].map((axis) => shapes.points.reduce((m, v, i) => (i % 3 === axis ? Math.max(m, Math.abs(v)) : m), 1));
  let yaw = 0, pitch = 0;

  function placed(change, amount) {
    const { width, height } = canvas, angle = amount * change.angle;
    const zoom = 0.4 * (shapes.solid ? Math.min(width, 1.15 * height) / 1e4 : Math.min(width / reach[0], height / reach[1]));
    const along = angle ? (amount * Math.sin(angle)) / angle : amount;
    return Array.from({ length: shapes.points.length / 3 }, (_, n) => {
      const [x, y, z] = [0, 1, 2].map((i) => Math.cos(angle) * shapes.points[3 * n + i] + along * change.moves[3 * n + i]);
      const across = x * Math.cos(yaw) + z * Math.sin(yaw), depth = z * Math.cos(yaw) - x * Math.sin(yaw);
      const up = y * Math.cos(pitch) - depth * Math.sin(pitch);
      return [width / 2 + zoom * across, height / 2 - zoom * up, zoom * (y * Math.sin(pitch) + depth * Math.cos(pitch))];
    });
  }

  function line(points, colour, width) {
    pen.beginPath();
    for (const [x, y] of points) pen.lineTo(x, y);
    Object.assign(pen, { strokeStyle: colour, lineWidth: width * devicePixelRatio, lineCap: "round", lineJoin: "round" });
    pen.stroke();
  }

  function dot([x, y], colour, radius) {
    pen.beginPath();
    pen.arc(x, y, radius * devicePixelRatio, 0, 7);
    pen.fillStyle = colour;
    pen.fill();
  }

  function drawSurface(after, share, marked) {
    const depth = (cell) => after[cell[0]][2] + after[cell[1]][2] + after[cell[2]][2];
    for (const cell of [...shapes.cells].sort((a, b) => depth(a) - depth(b))) {
      const [a, b, c] = cell.map((n) => after[n]), [u, v] = [b, c].map((p) => p.map((value, i) => value - a[i]));
      const normal = [u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]];
      const light = 0.45 + (0.55 * Math.abs(normal[2])) / (Math.hypot(...normal) || 1);
      line([a, b, c, a], (pen.fillStyle = shade((share[cell[0]] + share[cell[1]] + share[cell[2]]) / 3, light)), 0.7);
      pen.fill();
      for (const n of cell) if (marked.has(n)) dot(after[n], "#000", 1.5);
    }
  }

  function drawLandmarks(before, after, share) {
    const side = [...Array(shapes.grid).keys()], node = (row, column) => after[shapes.count + row * shapes.grid + column];
    for (const i of side) {
      line(side.map((j) => node(i, j)), "#8885", 1);
      line(side.map((j) => node(j, i)), "#8885", 1);
    }
    pen.font = `${11 * devicePixelRatio}px sans-serif`;
    for (let n = 0; n < shapes.count; n++) {
      line([before[n], after[n]], "#888", 1.5);
      dot(before[n], "#888", 2);
      dot(after[n], shade(share[n]), shapes.landmarks.length ? 5 : 3);
      pen.fillStyle = getComputedStyle(figure).color;
      pen.fillText(shapes.landmarks[n] ?? "", after[n][0] + 7 * devicePixelRatio, after[n][1] - 5 * devicePixelRatio);
    }
  }

  function draw() {
    [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map((size) => size * devicePixelRatio);
    const change = shapes.changes[menu.selectedIndex] ?? still;
    const before = placed(change, 0), after = placed(change, +slider.value);
    const lengths = before.slice(0, shapes.count).map((_, n) => Math.hypot(...change.moves.slice(3 * n, 3 * n + 3)));
    const longest = lengths.reduce((a, b) => Math.max(a, b), 1), share = lengths.map((length) => length / longest);
    output.value = `${(+slider.value).toFixed(2)} ${output.dataset.unit}`;
    if (shapes.cells.length && shapes.solid) return drawSurface(after, share, new Set(change.marked));
    for (const [a, b] of shapes.cells) line([before[a], before[b]], "#8888", 1.5);
    for (const [a, b] of shapes.cells) line([after[a], after[b]], shade((share[a] + share[b]) / 2), 3.5);
    if (!shapes.cells.length) drawLandmarks(before, after, share);
    for (const n of change.marked) dot(after[n], "#000", 2.2);
  }

  menu.onchange = slider.oninput = draw;
  canvas.onpointermove = (event) => {
    if (!event.buttons || !shapes.solid) return;
    [yaw, pitch] = [yaw + event.movementX / 100, pitch + event.movementY / 100];
    draw();
  };
  addEventListener("resize", draw);
  draw();
}

document.querySelectorAll(".viewer").forEach(showShapes);
