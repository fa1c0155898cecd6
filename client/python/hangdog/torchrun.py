"""`python -m hangdog.torchrun`: torchrun, for a torch that cannot find hangdog's backend itself."""

if __name__ == "__main__":
    from torch.distributed.run import main

    main()
