#!/usr/bin/env npx tsx
// Fires once for each item of the JSON list at TRIGGER_URL. It needs no state: bot0 remembers the ids.
type Item = { id: string | number };

const token = process.env.TRIGGER_TOKEN;
const response = await fetch(process.env.TRIGGER_URL!, {
  headers: token ? { Authorization: `Bearer ${token}` } : {},
});
if (!response.ok) throw new Error(`${response.status} ${response.statusText}`);

const items = (await response.json()) as Item[];
const events = items.map((item) => ({ id: item.id, type: "new_item", payload: item }));
console.log(JSON.stringify({ fired: events.length > 0, events, newState: {} }));
