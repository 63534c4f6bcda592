// What a new admin is asked once. All of it can be done later under Settings.
import { useState } from "preact/hooks";
import { t } from "../lib/prefs";
import { go } from "../lib/route";
import { Button } from "../parts/basics";
import { Clock, RemoteReads, Trust } from "../screens/settings/box";
import { Porch } from "./door";

export function Welcome() {
  const [step, setStep] = useState(0);
  const next = () => (step < 2 ? setStep(step + 1) : go("rack"));
  const titles = [
    t("Trust this box", "この本体を信頼する"),
    t("Check its clock", "時計を確認する"),
    t("Approving away from the rack", "ラックから離れた場所での承認"),
  ];
  return (
    <Porch wide title={titles[step] ?? ""}>
      <div class="steps" role="img" aria-label={`${step + 1} / ${titles.length}`}>
        {titles.map((title, index) => (
          <i key={title} class={index <= step ? "reached" : ""} />
        ))}
      </div>
      {step === 0 && <Trust />}
      {step === 1 && <Clock />}
      {step === 2 && <RemoteReads />}
      <div class="cluster">
        {step > 0 && <Button onClick={() => setStep(step - 1)}>{t("Back", "戻る")}</Button>}
        <span class="grow" />
        <Button kind="primary" onClick={next}>
          {step < 2 ? t("Continue", "次へ") : t("Open the rack", "ラックを開く")}
        </Button>
      </div>
    </Porch>
  );
}
