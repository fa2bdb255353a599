// A key presses the button that names it in data-key, and the space bar plays the sound from its start.
document.addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const sound = document.querySelector("audio");
  if (event.key === " " && sound) {
    event.preventDefault();
    document.activeElement.blur(); // Or the space bar would also press the button that was clicked last.
    sound.currentTime = 0;
    if (sound.currentSrc) sound.play();
  }
  document.querySelector(`button[data-key="${CSS.escape(event.key.toLowerCase())}"]`)?.click();
}, {capture: true});
