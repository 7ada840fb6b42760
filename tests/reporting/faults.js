// Return one message for each legibility fault of the page in its current layout.
() => {
  const faults = [], width = document.documentElement.clientWidth;
  const report = (fault, element) => faults.push(`${fault}: ${element.textContent.trim().slice(0, 50)}`);
  const findVisible = selector => [...document.querySelectorAll(selector)].filter(element => element.checkVisibility());
  document.querySelectorAll("details").forEach(element => element.open = true);
  document.querySelectorAll(".frame").forEach(element => element.hidden = false);

  if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");
  if (/\w\(value=/.test(document.body.innerText)) faults.push("a dataclass is shown raw");
  for (const element of findVisible(".scroll")) if (element.scrollWidth > element.clientWidth + 1) report("cut off", element);

  const computeLuminance = color => {
    const [r, g, b] = color.match(/[\d.]+/g).map(channel => ((channel / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const backgroundLuminance = computeLuminance(getComputedStyle(document.querySelector(".whyfit")).backgroundColor);
  for (const element of findVisible(".whyfit *")) {
    if (![...element.childNodes].some(node => node.nodeType == Node.TEXT_NODE && node.data.trim())) continue;
    const style = getComputedStyle(element), isSvgText = element instanceof SVGElement;
    const scale = isSvgText ? Math.hypot(element.getScreenCTM().a, element.getScreenCTM().b) : 1;
    if (parseFloat(style.fontSize) * scale < 11) report("under 11 px", element);
    const textLuminance = computeLuminance(isSvgText ? style.fill : style.color);
    if (Math.max(textLuminance / backgroundLuminance, backgroundLuminance / textLuminance) < 3) report("too faint", element);
  }

  for (const chart of findVisible("figure svg")) {
    const frame = chart.getBoundingClientRect(), texts = [...chart.querySelectorAll("text")];
    const boxes = texts.map(element => element.getBoundingClientRect());
    const tolerance = frame.width / 100;  // a text's box is taller than its letters
    boxes.forEach((a, index) => {
      const overflow = Math.max(frame.left - a.left, a.right - frame.right, frame.top - a.top, a.bottom - frame.bottom);
      if (overflow > tolerance) report("outside its chart", texts[index]);
      const intersects = b => Math.min(a.right, b.right) - Math.max(a.left, b.left) > tolerance
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > tolerance;
      if (boxes.slice(0, index).some(intersects)) report("overlaps", texts[index]);
    });
    const plot = chart.querySelector("clipPath rect");
    if (plot && plot.width.baseVal.value < 0.45 * chart.viewBox.baseVal.width) report("squeezed", chart);
  }
  return [...new Set(faults)];
}
