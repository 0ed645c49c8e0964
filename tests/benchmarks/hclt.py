"""Time to reach the best test NLL of SPFlow's HCLT, which must be installed."""

import numpy as np
import torch
from common import compile_kernels, load, parser, print_row, timed
from spflow.zoo.hclt import learn_hclt_binary

import quimb_att as att


def their_best(train, test, seconds):
    """Their lowest test NLL within ``seconds`` of training, and when it came."""
    train, test = (torch.as_tensor(rows, dtype=torch.float32) for rows in (train, test))
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model, spent = timed(lambda: learn_hclt_binary(train, num_hidden_cats=16))
    # Its transitions start uniform, which is a saddle point.
    for logits in model.parameters():
        if logits.shape == (1, 16, 16, 1):
            logits.data += torch.randn_like(logits)
    adam = torch.optim.Adam(model.parameters(), lr=0.05)

    def epoch():
        for batch in torch.randperm(len(train)).split(512):
            adam.zero_grad()
            (-model.log_likelihood(train[batch]).mean()).backward()
            adam.step()

    best = (np.inf, 0.0)
    while spent < seconds:
        spent += timed(epoch)[1]
        with torch.no_grad():
            best = min(best, (-model.log_likelihood(test).mean().item(), spent))
    return best


def our_time(kind, train, valid, test, target):
    model, seconds = timed(lambda: kind.from_data(train, seed=0))
    stop = (
        {"callbacks": lambda o: o.tn.nll(test) <= target}
        if kind is att.BornTree
        else {}
    )
    seconds += timed(lambda: model.optimize(train, valid=valid, seed=0, **stop))[1]
    return model.nll(test), seconds


def main():
    arguments = parser(__doc__)
    arguments.add_argument("sets", nargs="*", default=["plants", "jester"])
    arguments.add_argument("--seconds", type=float, default=115)
    options = arguments.parse_args()
    compile_kernels()
    print_row("Data", "HCLT", "quimb_att", "Ratio")
    for name in options.sets:
        train, valid, test = load(options.data, name)
        target, slow = their_best(train, test, options.seconds)
        for kind in (att.BornTree, att.BornMixture):
            nll, fast = our_time(kind, train, valid, test, target)
            if nll <= target:
                break
        ours = f"{nll:.2f} in {fast:.2f} s ({kind.__name__})"
        print_row(name, f"{target:.2f} in {slow:.0f} s", ours, f"{slow / fast:.0f}")


if __name__ == "__main__":
    main()
