"""The report's order: the answer first, then the evidence for it, then the record."""

from backanalysis.calibration import Posterior, has_posterior, load_posterior
from backanalysis.campaign.view import Campaign
from backanalysis.report.campaign import answer, learning, progress, record, runs
from backanalysis.report.campaign.calibrated_set import calibrated_set
from backanalysis.report.campaign.model import model_parts
from backanalysis.report.campaign.wording import case_title
from backanalysis.report.page import Bullets, Page, Section, filling_rows


def current_posterior(campaign: Campaign) -> Posterior | None:
    """The stored posterior, unless it is left from before an extension or its result was turned down."""
    if not campaign.result or not has_posterior(campaign.folder):
        return None
    posterior = load_posterior(campaign.folder, established=False)
    return posterior if campaign.result.get("calibrated") or posterior.refusal else None


def campaign_report(campaign: Campaign) -> Page:
    posterior, result = current_posterior(campaign), campaign.result or {}
    diagnostics, model = campaign.latest("diagnostics"), campaign.model()
    surrogates = learning.forest_scores(diagnostics) if diagnostics else []
    surrogates += learning.posterior_surrogates(posterior) if posterior else []
    importance = (
        learning.importance(diagnostics) if diagnostics else learning.shares(result.get("importance"))
    )
    sections = [
        Section("", answer.headline(campaign, posterior)),
        Section("Assumptions", [Bullets(answer.assumptions(campaign, posterior))]),
        Section("Parameters", [answer.parameter_table(campaign, posterior)]),
        Section("The model", model_parts(campaign, model)),
        Section(
            "The calibrated set", calibrated_set(posterior, result.get("calibrated")) if posterior else []
        ),
        Section("The runs", runs.against_leading_input(campaign, posterior) + runs.confirming_runs(campaign)),
        Section("What matters", importance),
        Section("Stopping", progress.stopping(campaign)),
        Section("Surrogates", surrogates),
        Section("Failed and flagged", runs.troubled_runs(campaign)),
        Section("Record", [*record.decisions(campaign), *record.repeating(campaign), record.signatures()]),
    ]
    sections = [Section(section.title, filling_rows(section.parts)) for section in sections]
    tone = progress.TONES.get(campaign.status["state"], "plain" if result else "caution")
    title = case_title(campaign.source, campaign.status["kind"])
    return Page(title, answer.sentence(campaign, posterior), tone, progress.subtitle(campaign), sections)
