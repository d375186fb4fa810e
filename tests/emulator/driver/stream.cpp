// Streams and events. A stream is a queue with a thread of its own.
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "driver.h"

namespace {

struct Stream {
  std::mutex mutex;
  std::condition_variable more, progress;
  std::deque<std::function<void()>> queue;
  uint64_t queued = 0, done = 0;
  bool destroyed = false;

  void serve() {
    std::unique_lock lock(mutex);
    for (;;) {
      more.wait(lock, [&] { return destroyed || !queue.empty(); });
      if (queue.empty()) return;
      auto work = std::move(queue.front());
      queue.pop_front();
      lock.unlock();
      work();
      work = nullptr;
      lock.lock();
      done++;
      progress.notify_all();
    }
  }
};

// All the work that a stream held at some time. An event is one of these.
struct Mark {
  std::shared_ptr<Stream> stream;
  uint64_t count = 0;

  static Mark now(const std::shared_ptr<Stream>& stream) {
    std::lock_guard lock(stream->mutex);
    return {stream, stream->queued};
  }

  int query() const {
    TRY(__atomic_load_n(&fault, __ATOMIC_RELAXED));
    if (!stream) return OK;
    std::lock_guard lock(stream->mutex);
    return stream->done >= count ? __atomic_load_n(&fault, __ATOMIC_RELAXED) : NOT_READY;
  }

  int wait() const {
    if (stream) {
      std::unique_lock lock(stream->mutex);
      stream->progress.wait(lock, [&] { return stream->done >= count; });
    }
    return __atomic_load_n(&fault, __ATOMIC_RELAXED);
  }
};

// Never destroyed, since a stream's thread may outlive `main`. Handles are never used again, so
// a call on a destroyed one is always caught.
struct Handles {
  std::mutex mutex;
  std::map<void*, std::shared_ptr<Stream>> streams;
  std::map<void*, Mark> events;
  uintptr_t last = 16;

  void* fresh() { return reinterpret_cast<void*>(last += 16); }

  void start(void* handle) {
    auto stream = streams[handle] = std::make_shared<Stream>();
    std::thread([this, handle, stream] {
      stream->serve();
      std::lock_guard lock(mutex);
      streams.erase(handle);
    }).detach();
  }
}& handles = *new Handles;

int find(StreamHandle handle, std::shared_ptr<Stream>& stream) {
  std::lock_guard lock(handles.mutex);
  if (reinterpret_cast<uintptr_t>(handle) <= 2) {
    TRY(check_context());
    handle = nullptr;
    if (!handles.streams.count(handle)) handles.start(handle);
  }
  auto found = handles.streams.find(handle);
  if (found == handles.streams.end()) return INVALID_HANDLE;
  stream = found->second;
  std::lock_guard own(stream->mutex);
  return stream->destroyed ? INVALID_HANDLE : OK;
}

int find(void* event, Mark& mark) {
  std::lock_guard lock(handles.mutex);
  auto found = handles.events.find(event);
  if (found == handles.events.end()) return INVALID_HANDLE;
  mark = found->second;
  return OK;
}

}  // namespace

int enqueue(StreamHandle handle, std::function<void()> work) {
  TRY(__atomic_load_n(&fault, __ATOMIC_RELAXED));
  std::shared_ptr<Stream> stream;
  TRY(find(handle, stream));
  std::lock_guard lock(stream->mutex);
  stream->queue.push_back(std::move(work));
  stream->queued++;
  stream->more.notify_one();
  return OK;
}

int drain(StreamHandle handle) {
  std::shared_ptr<Stream> stream;
  TRY(find(handle, stream));
  return Mark::now(stream).wait();
}

int drain_all() {
  std::vector<Mark> marks;
  {
    std::lock_guard lock(handles.mutex);
    for (auto& [handle, stream] : handles.streams) marks.push_back(Mark::now(stream));
  }
  for (auto& mark : marks) mark.wait();
  return __atomic_load_n(&fault, __ATOMIC_RELAXED);
}

API cuStreamCreate(StreamHandle* handle, unsigned) {
  TRY(check_context());
  std::lock_guard lock(handles.mutex);
  handles.start(*handle = handles.fresh());
  return OK;
}
API cuStreamCreateWithPriority(StreamHandle* handle, unsigned flags, int) {
  return cuStreamCreate(handle, flags);
}
API cuStreamDestroy_v2(StreamHandle handle) {
  std::shared_ptr<Stream> stream;
  TRY(find(handle, stream));
  std::lock_guard lock(stream->mutex);
  stream->destroyed = true;
  stream->more.notify_one();
  return OK;
}
API cuStreamSynchronize(StreamHandle handle) { return drain(handle); }
API cuStreamQuery(StreamHandle handle) {
  std::shared_ptr<Stream> stream;
  TRY(find(handle, stream));
  return Mark::now(stream).query();
}
API cuStreamWaitEvent(StreamHandle handle, void* event, unsigned) {
  Mark mark;
  TRY(find(event, mark));
  return enqueue(handle, [mark] { mark.wait(); });
}
// As on a GPU, a host function is not called after a fault, and a callback is.
API cuLaunchHostFunc(StreamHandle handle, void (*function)(void*), void* data) {
  return enqueue(handle, [=] { if (!__atomic_load_n(&fault, __ATOMIC_RELAXED)) function(data); });
}
API cuStreamAddCallback(StreamHandle handle, void (*callback)(StreamHandle, int, void*), void* data,
                        unsigned) {
  return enqueue(handle, [=] { callback(handle, __atomic_load_n(&fault, __ATOMIC_RELAXED), data); });
}

API cuEventCreate(void** event, unsigned) {
  TRY(check_context());
  std::lock_guard lock(handles.mutex);
  handles.events[*event = handles.fresh()] = {};
  return OK;
}
API cuEventDestroy_v2(void* event) {
  std::lock_guard lock(handles.mutex);
  return handles.events.erase(event) ? OK : INVALID_HANDLE;
}
API cuEventRecord(void* event, StreamHandle handle) {
  std::shared_ptr<Stream> stream;
  TRY(find(handle, stream));
  std::lock_guard lock(handles.mutex);
  if (!handles.events.count(event)) return INVALID_HANDLE;
  handles.events[event] = Mark::now(stream);
  return __atomic_load_n(&fault, __ATOMIC_RELAXED);
}
API cuEventQuery(void* event) {
  Mark mark;
  TRY(find(event, mark));
  return mark.query();
}
API cuEventSynchronize(void* event) {
  Mark mark;
  TRY(find(event, mark));
  return mark.wait();
}
