import type { Tool } from "../tool.js";
import { edit } from "./edit.js";
import { glob } from "./glob.js";
import { grep } from "./grep.js";
import { read } from "./read.js";
import { write } from "./write.js";

export const fileTools: Tool[] = [read, write, edit, glob, grep];
