"""The unlike models that a teacher is a weighted sum of."""

from normnet.fit.members.additive import AdditiveMember
from normnet.fit.members.inputs import Inputs
from normnet.fit.members.kernel import KernelMember
from normnet.fit.members.member import Member, Scorer
from normnet.fit.members.network import NetworkMember
from normnet.fit.members.trees import TreesMember

KINDS = {x.kind: x for x in (AdditiveMember, NetworkMember, TreesMember, KernelMember)}

__all__ = [
    "KINDS",
    "AdditiveMember",
    "Inputs",
    "KernelMember",
    "Member",
    "NetworkMember",
    "Scorer",
    "TreesMember",
]
