import { Type } from "@sinclair/typebox";
import builtin from "../../../config/messages.toml" with { type: "text" };
import type { TomlFile } from "../toml-file.ts";

const Schema = Type.Object({});

export const MESSAGES_FILE: TomlFile<typeof Schema> = { name: "messages.toml", builtin, schema: Schema };
