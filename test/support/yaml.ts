import { CORE_SCHEMA, dump, load, loadAll } from "js-yaml";

// The core schema leaves a date as text.
export const parse = (text) => load(text, { schema: CORE_SCHEMA });
export const parseAll = (text) => loadAll(text, null, { schema: CORE_SCHEMA });
export const stringify = (value) => dump(value, { noRefs: true, lineWidth: -1 });
