// The threads that a stream keeps for its launches. Starting one under the sanitizer takes longer
// than a resident kernel stays, so they are reused, and a launch's threads begin together.
#pragma once
#include <pthread.h>
#include <semaphore.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <thread>

// POSIX's semaphores and barriers, since the sanitizer would not see C++'s inline ones.
class Crew {
 public:
  Crew() { sem_init(&done, 0, 0); }

  ~Crew() {
    body = nullptr;
    for (auto& worker : workers) {
      sem_post(&worker.called);
      worker.thread.join();
    }
  }

  // Runs `work(0)` to `work(count - 1)` at once, and waits for them.
  void run(uint64_t count, std::function<void(uint64_t)> work) {
    while (workers.size() < count) hire();
    body = std::move(work);
    pthread_barrier_init(&ready, nullptr, count);
    for (uint64_t index = 0; index < count; index++) sem_post(&workers[index].called);
    for (uint64_t index = 0; index < count; index++) take(done);
    pthread_barrier_destroy(&ready);
  }

 private:
  struct Worker {
    sem_t called;
    std::thread thread;
  };

  static void take(sem_t& semaphore) {
    while (sem_wait(&semaphore) != 0) {}
  }

  void hire() {
    Worker& worker = workers.emplace_back();
    sem_init(&worker.called, 0, 0);
    worker.thread = std::thread([this, &worker, index = workers.size() - 1] {
      while (take(worker.called), body) {
        pthread_barrier_wait(&ready);
        body(index);
        sem_post(&done);
      }
    });
  }

  std::deque<Worker> workers;
  std::function<void(uint64_t)> body;
  pthread_barrier_t ready;
  sem_t done;
};
