// Non-maximum suppression in two launches: sort the boxes by score, then walk down that list.
#include "nms.cuh"

// One thread finds one box's place in the list, by counting the boxes that go before it.
// No two boxes get the same count, so no two threads write the same place.
template <typename T>
__global__ void nms_sort(const T* scores, int* order, int n, float score_threshold) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;

    unsigned key = key_of(scores[i], score_threshold);
    int place = 0;
    for (int j = 0; j < n; j++) place += goes_before(key_of(scores[j], score_threshold), j, key, i);
    order[place] = key ? i : DROPPED;
}

// One block walks down the list, and keeps each box that has not been dropped by then.
// One thread compares that box with its share of the later ones, and drops those that overlap.
template <typename T>
__global__ void nms_walk(const T* boxes, int* order, long long* kept, int* count, int n, int most,
                         float iou_threshold) {
    int found = 0;
    for (int place = 0; place < n && found < most; place++) {
        int best = order[place];
        if (best == DROPPED) continue;
        if (threadIdx.x == 0) kept[found] = best;
        found++;

        Box box = box_at(boxes, best);
        for (int later = place + 1 + threadIdx.x; later < n; later += blockDim.x) {
            int other = order[later];
            if (other != DROPPED && overlap(box, box_at(boxes, other), iou_threshold))
                order[later] = DROPPED;
        }
        __syncthreads();  // so that all threads agree on which box is next
    }
    if (threadIdx.x == 0) *count = found;
}
