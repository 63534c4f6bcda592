import "./styles/base.css";
import "./styles/controls.css";
import { render } from "preact";
import { App } from "./shell/app";

render(<App />, document.body);
