"""What `rota size design` prints."""

from rota._cli.terminal import Style, print_line, print_paragraph, print_table
from rota._sizing.design.proposal import Offer, Proposal
from rota._sizing.units import format_power


def print_proposal(proposal: Proposal) -> None:
    design = proposal.design
    if design.shortfalls:
        print_line("These needs cannot be met.", Style.RED)
        print_paragraph("\n".join(shortfall.limit for shortfall in design.shortfalls))
        changes = ", ".join(f"{key}: {value}" for key, value in design.changes.items())
        print_paragraph(f"The nearest that can be met has {changes}. What follows is the design for that.")
        print_line()
    print_paragraph(proposal.headline, Style.BOLD)
    print_line()
    headings = ["", ">NODES", ">CARDS", "NETWORK", ">SWITCHES", ">RACKS", ">POWER", ">RESULT", ">PRICE", ""]
    rows = [_row(proposal, offer) for offer in proposal.offers]
    _print_filled(headings, rows)
    print_paragraph(proposal.cheaper_means, Style.DIM)
    for title, lines in proposal.working.items():
        _print_section(title, lines)
    print_line()
    print_line("Bill of materials", Style.BOLD)
    bill = proposal.bill
    items = [[f"{line.quantity:,}", line.item, bill.money(line.price), line.use] for line in bill.lines]
    _print_filled([">COUNT", "ITEM", ">PRICE", "USE"], items)
    print_paragraph(bill.summary())
    _print_section("Cautions", list(proposal.cautions))
    _print_section("Open questions", list(proposal.questions))


def _row(proposal: Proposal, offer: Offer) -> list[str]:
    cluster = offer.alternative.cluster
    return [
        offer.label,
        f"{cluster.size.nodes:,}",
        f"{cluster.size.gpus:,}",
        str(cluster.network),
        f"{cluster.switches:,}",
        f"{cluster.racks.count:,}" if cluster.racks.count else "",
        format_power(cluster.racks.power) if cluster.racks.power else "",
        proposal.design.work.result(cluster.outcome),
        offer.bill.money(offer.bill.total),
        offer.remark,
    ]


def _print_section(title: str, lines: list[str]) -> None:
    if lines:
        print_line()
        print_line(title, Style.BOLD)
        print_paragraph("\n".join(f"- {line}" for line in lines))


def _print_filled(headings: list[str], rows: list[list[str]]) -> None:
    """Without the columns that are empty in every row."""
    shown = [column for column in range(len(headings)) if any(row[column] for row in rows)]
    print_table([headings[column] for column in shown], [[row[column] for column in shown] for row in rows])
