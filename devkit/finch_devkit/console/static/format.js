export const clock = (time) => new Date(time * 1000).toLocaleTimeString("en-GB");

export const moment = (time) =>
  `${new Date(time * 1000).toLocaleDateString("en-GB", { day: "numeric", month: "short" })} ${clock(time)}`;

export function duration(seconds) {
  if (seconds < 1) return `${Math.max(0, Math.ceil(seconds * 1000))} ms`;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

export function countdown(deadline) {
  const left = Math.max(0, Math.round(deadline - Date.now() / 1000));
  if (left >= 3600) return `${Math.floor(left / 3600)} h ${Math.floor(left / 60) % 60} min left`;
  return `${Math.floor(left / 60)}:${String(left % 60).padStart(2, "0")} left`;
}
