// The screens, in the order of the navigation. A new one is a folder in ../screens and a line here.
import type { FunctionComponent } from "preact";
import type { IconName } from "../parts/icon";
import { approvals } from "../screens/approvals";
import { history } from "../screens/history";
import { jobs } from "../screens/jobs";
import { rack } from "../screens/rack";
import { settings } from "../screens/settings";
import { terminal } from "../screens/terminal";

export interface Screen {
  /** The first part of its address. */
  path: string;
  icon: IconName;
  title(): string;
  View: FunctionComponent;
  /** Shown beside its name when above zero. */
  count?(): number;
  /** It goes on running, hidden, while another screen is shown. */
  stays?: boolean;
}

export const SCREENS: Screen[] = [
  // One a line.
  rack,
  terminal,
  approvals,
  jobs,
  history,
  settings,
];
