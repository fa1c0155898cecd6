"""The trainings that several tests run."""

STUCK = """
    def load_batch():
        time.sleep(600)
    def worker(rank):
        dist.barrier()
        if rank == 1:
            load_batch()
        dist.all_reduce(torch.ones(1))
"""
MISMATCH = """
    def worker(rank):
        dist.all_reduce(torch.ones(4))
        if rank == 0:
            dist.barrier()
        else:
            dist.broadcast(torch.ones(4), src=0)
"""
# It goes on once the test has made the file "go".
PAUSED = """
    def worker(rank):
        dist.barrier()
        say("waiting")
        while not os.path.exists("go"):
            time.sleep(0.1)
        total = torch.ones(1)
        dist.all_reduce(total)
        say("sum", total.item())
"""
