// A team's house rules as an extension. To use it, copy it into a repository and list it in cordon.yaml:
//
//   extensions: [house-rules.ts]
//
// Then run `cordon trust`, and try `cordon run "/todos src"`.
import { defineExtension } from "cordon";

const LOCK_FILE = /(^|\/)(package-lock\.json|pnpm-lock\.yaml|yarn\.lock|Cargo\.lock)$/;
const EMAIL = /\b[\w.+-]{1,64}@[\w-]+(\.[\w-]+)*\.[a-z]{2,}\b/gi;

export default defineExtension({
  tools: {
    ListTodos: {
      description: "Lists the TODO comments in a folder, with their files and lines.",
      input: { type: "object", properties: { folder: { type: "string" } } },
      async run({ folder = "." }, { bash }) {
        // The model's text goes in as input, so that it never becomes part of the command.
        const search = 'git grep --untracked -n TODO -- "$(cat)"';
        const { exit, output } = await bash(search, { stdin: String(folder) });
        if (exit > 1) throw new Error(output);
        return output || "There are none.";
      },
    },
  },

  commands: {
    todos: (folder) => `Call ListTodos for ${folder || "the repository"}, and resolve those that are quick and safe.`,
  },

  on: {
    start: () => ({ context: "Change dependencies only through the package manager." }),

    call({ writes }) {
      const lockFile = writes.find((path) => LOCK_FILE.test(path));
      if (lockFile) return { block: `${lockFile} is generated. Run the package manager instead.` };
    },

    // Logs and query results may hold customers' addresses.
    result({ tool, text }) {
      if (tool === "Bash") return { text: text.replace(EMAIL, "[email]") };
    },
  },
});
