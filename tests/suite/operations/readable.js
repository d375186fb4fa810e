// Lists the page's text that is broken within a word, out of sight, or under WCAG's contrast of 4.5.
(() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (layers) => {
    for (const colour of layers) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((it) => linear(it / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const backgrounds = (element) =>
    element ? [...backgrounds(element.parentElement), getComputedStyle(element).backgroundColor] : [];

  const faults = [];
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let text; (text = texts.nextNode()); ) {
    const element = text.parentElement;
    if (!text.data.trim() || !element.checkVisibility() || element.closest("svg")) continue;
    const ground = backgrounds(element);
    const ratio = luminance([...ground, getComputedStyle(element).color]) / luminance(ground);
    if (Math.max(ratio, 1 / ratio) < 4.5) faults.push(`faint: ${text.data}`);

    const frame = (element.closest("section, .tile") ?? document.body).getBoundingClientRect();
    for (const word of text.data.matchAll(/[^\s\/-]+/g)) {
      const range = new Range();
      range.setStart(text, word.index);
      range.setEnd(text, word.index + word[0].length);
      // A very long key has to break, into lines of a fair length.
      const lines = word[0].length > 24 ? Math.ceil(word[0].length / 16) + 1 : 1;
      if (range.getClientRects().length > lines) faults.push(`broken: ${word[0]}`);
      if (range.getBoundingClientRect().right > Math.min(frame.right, innerWidth)) faults.push(`cut off: ${word[0]}`);
    }
  }
  return faults;
})();
