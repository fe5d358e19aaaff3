// Editing a question or regenerating an answer starts another version of the chat from that turn on.
//
// `turns` holds the version in sight. The turn at which it parts from the others holds those in
// `others`, each as a list of turns, and its own `place` among them.

/** All versions that begin with this turn or in its stead, oldest first. */
export function versionsAt(turns, index) {
  const { others = [], place = 0 } = turns[index];
  return others.toSpliced(place, 0, turns.slice(index));
}

export function showVersion(turns, index, place, versions = versionsAt(turns, index)) {
  for (const [first] of versions) Object.assign(first, { others: [], place: 0 });
  Object.assign(versions[place][0], { others: versions.toSpliced(place, 1), place });
  turns.splice(index, Infinity, ...versions[place]);
}

/** Put a new turn at an index. What stood there is kept, unless it was a fruitless try of the same. */
export function addVersion(turns, index, turn) {
  const isWorthKeeping = ([first, next]) =>
    next || first.text || first.steps.length || first.question !== turn.question;
  const earlier = index < turns.length ? versionsAt(turns, index).filter(isWorthKeeping) : [];
  showVersion(turns, index, earlier.length, [...earlier, [turn]]);
}

export const turnsOfAllVersions = (turns) =>
  turns.flatMap((turn) => [turn, ...(turn.others ?? []).flatMap(turnsOfAllVersions)]);
