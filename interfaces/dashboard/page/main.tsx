import { render } from "preact";
import { RunList } from "./list.js";
import { runOf, snapshot } from "./loading.js";
import { useRoute } from "./route.js";
import { RunPage } from "./run.js";
import { Spending } from "./spending.js";

import "./styles/index.css";

function App() {
  const { task, ...route } = useRoute();
  return (
    <>
      <nav class="bar" aria-label="Breadcrumb">
        <span class="brand">
          <svg viewBox="0 0 20 20" aria-hidden="true">
            <rect x="2" y="2" width="16" height="16" rx="5" />
            <circle cx="10" cy="10" r="3" />
          </svg>
          Cordon
        </span>
        {!snapshot && <a href="#runs">Runs</a>}
        {task && <code>{runOf(task)}</code>}
        {snapshot && <span class="tag">Saved copy</span>}
      </nav>
      <main>
        {task ? <RunPage key={runOf(task)} task={task} {...route} /> : route.stats ? <Spending /> : <RunList />}
      </main>
    </>
  );
}

render(<App />, document.body.appendChild(document.createElement("div")));
