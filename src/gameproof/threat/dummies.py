"""What a threat may say of its groups of dummies."""

from collections.abc import Collection, Hashable, Mapping

from gameproof._util.errors import InputError, quoted, suggestion
from gameproof.data.dummies import Dummies
from gameproof.threat.costs import Cost, FeatureCost
from gameproof.threat.costs.column import ColumnPrice


def require_valid(dummies: Dummies, cost: Cost, roles: Mapping[str, Collection[Hashable]]) -> None:
    """`roles` holds the columns under each key of the threat that takes no dummies."""
    if not isinstance(cost, FeatureCost) or not all(isinstance(key, str) for key in cost.prices):
        raise InputError("Dummies need prices by column name: FeatureCost, or [features] tables.")
    cost.check()
    groups: dict[str, str] = {}
    for group, members in dummies.items():
        for member in members:
            if member in groups or member in dummies:
                other = quoted(groups[member]) if member in groups else "the name of a group"
                raise InputError(
                    f"Column {quoted(member)} is listed twice under dummies: in {quoted(group)}, "
                    f"and as {'a dummy of ' * (member in groups)}{other}. Keep one."
                )
            if member in cost.prices:
                raise InputError(
                    f"Column {quoted(member)} is a dummy of {quoted(group)}, so it has no price of "
                    f"its own. Price it under the 'switch' of {quoted(group)}."
                )
            groups[member] = group
        price = cost.prices.get(group)
        for claim in ColumnPrice.model_validate(price).named_categories if price else ():
            if claim not in members:
                raise InputError(
                    f"The threat prices {quoted(claim)} in {quoted(group)}, but that is none of "
                    f"its dummies. {suggestion(claim, members)}"
                )
    for key, names in roles.items():
        for name in (name for name in names if name in groups or name in dummies):
            raise InputError(f"{quoted(name)} is under both dummies and {key}. Keep one.")


def among_members(price: ColumnPrice, members: Collection[str]) -> ColumnPrice:
    """A group's price, in which one `switch` for all categories buys no made-up one."""
    if not isinstance(price.switch, float):
        return price
    return price.model_copy(update={"switch": dict.fromkeys(members, price.switch)})
